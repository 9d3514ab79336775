"""Every HYOBAN_* environment variable. docs/configuration.md describes them."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from pipeline.errors import HyobanError, explain
from pipeline.kinds import Kind, load_kinds

LOCAL_STACK = Path(".hyoban")
ENV_FILE = "hyoban.env"


class Settings(BaseSettings):
    # Commands find a stack that `hyoban up` started in this folder; the environment overrides its file.
    model_config = SettingsConfigDict(
        env_prefix="HYOBAN_", env_file=LOCAL_STACK / ENV_FILE, env_ignore_empty=True, extra="ignore"
    )

    database_url: SecretStr | None = None
    broker_url: SecretStr | None = None
    config: Path | None = None
    timezone: ZoneInfo = ZoneInfo("Asia/Tokyo")
    cache_dir: Path = Field(default_factory=lambda: Path.home() / ".cache" / "hyoban")

    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "fp32"] = "auto"
    threads: int | None = Field(None, ge=1)

    batch_size: int = Field(512, ge=1, le=10_000)
    lease_seconds: float = Field(10, ge=1)  # renewed while work goes on, so this is only the wait after a kill
    max_attempts: int = Field(8, ge=1)
    max_crashes: int = Field(5, ge=3)  # the first two only narrow a batch down to the message at fault

    metrics_address: str | None = Field(None, pattern=r"^.+:\d+$")
    stall_seconds: float = Field(300, gt=0)

    llm_model: str | None = None
    llm_base_url: str = "https://api.openai.com/v1"
    llm_api_key: SecretStr | None = None
    llm_format: Literal["json_schema", "json_object", "none"] = "json_schema"
    llm_parameters: dict[str, Any] = {}
    llm_timeout_seconds: float = Field(60, gt=0)
    llm_concurrency: int = Field(384, ge=1, le=2048)
    llm_requests_per_minute: float | None = Field(None, gt=0)
    llm_daily_tokens: int | None = Field(None, ge=1)
    llm_input_price: float | None = Field(None, ge=0)  # per million tokens
    llm_output_price: float | None = Field(None, ge=0)

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        default = Path("hyoban.toml")
        return load_kinds(self.config or (default if default.is_file() else None))

    @property
    def cores(self) -> int:
        allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.threads or allowed or 1

    @property
    def seconds_between_llm_calls(self) -> float:
        return 60 / self.llm_requests_per_minute if self.llm_requests_per_minute else 0

    def kind(self, name: str) -> Kind:
        if name not in self.kinds:
            raise HyobanError(f"kind {name} is not one of {', '.join(self.kinds)}; define it in hyoban.toml")
        return self.kinds[name]

    def uses_llm(self, kind: Kind) -> bool:
        return kind.llm and self.llm_model is not None

    @property
    def llm_first_kinds(self) -> list[str]:
        """Those whose chain begins with the first pass. Behind a gate, the encoder looks first."""
        return [name for name, kind in self.kinds.items() if self.uses_llm(kind) and not kind.gate]

    def url(self, server: Literal["database", "broker"]) -> str:
        url = self.database_url if server == "database" else self.broker_url
        if url is None:
            raise HyobanError(f"HYOBAN_{server.upper()}_URL is not set; set it, or run `hyoban up` in this folder")
        if not _is_well_formed(url.get_secret_value()):
            raise HyobanError(f"HYOBAN_{server.upper()}_URL is malformed; percent-encode any @ / ? # in its password")
        return url.get_secret_value()


def _is_well_formed(url: str) -> bool:
    """A client would take part of an unescaped password for the host or the port, and quote it in its error."""
    try:
        return (parts := urlsplit(url)).port != 0 and parts.netloc.count("@") <= 1
    except ValueError:
        return False


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        raise HyobanError(f"HYOBAN_* setting {explain(error)}") from None
    except SettingsError:
        raise HyobanError("HYOBAN_LLM_PARAMETERS must be a JSON object") from None
