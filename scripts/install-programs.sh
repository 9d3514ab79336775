#!/bin/sh
# Installs missing programs with the system's package manager, saying so first.
# usage: install-programs.sh NAME... [--optional NAME...]
set -eu
PATH="$PATH:/usr/sbin:/usr/local/sbin:/opt/homebrew/sbin"

has() { command -v "$1" >/dev/null 2>&1; }

is_installed() {
    case $1 in
        postgres)
            for program in /usr/lib/postgresql/*/bin/initdb /usr/pgsql-*/bin/initdb \
                /opt/homebrew/opt/postgresql*/bin/initdb /usr/local/opt/postgresql*/bin/initdb; do
                [ -x "$program" ] && return 0
            done
            has initdb ;;
        redis) has redis-server || has valkey-server ;;
        rabbitmq) has rabbitmq-server ;;
        chromium) has chromium || has chromium-browser || has google-chrome ;;
        venv) return 1 ;;
        *) has "$1" ;;
    esac
}

package() {
    case $manager:$1 in
        apt-get:postgres | pacman:postgres) echo postgresql ;;
        dnf:postgres) echo postgresql-server ;;
        brew:postgres) echo postgresql@17 ;;
        apt-get:redis) echo redis-server ;;
        pacman:redis) echo valkey ;;
        apt-get:rabbitmq | dnf:rabbitmq) echo rabbitmq-server ;;
        brew:node | brew:npm) echo node ;;
        *:node) echo nodejs ;;
        *:promtool) echo prometheus ;;
        *:venv) echo python3-venv ;;
        *) echo "$1" ;;
    esac
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

install() {
    case $manager in
        apt-get)
            [ -n "$updated" ] || as_root apt-get update -qq || return 1
            updated=yes
            as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$1" ;;
        dnf) as_root dnf install -y "$1" ;;
        pacman) as_root pacman -S --noconfirm --needed "$1" ;;
        brew) brew install "$1" ;;
        *) return 1 ;;
    esac
}

manager=none updated= optional=
for candidate in pacman dnf apt-get brew; do
    if has $candidate; then manager=$candidate; fi
done

for name in "$@"; do
    if [ "$name" = --optional ]; then optional=yes; continue; fi
    if is_installed "$name"; then continue; fi
    echo "$name is missing. Installing the package $(package "$name") with $manager, which may also start it as a system service."
    if install "$(package "$name")"; then continue; fi
    if [ -z "$optional" ]; then
        echo "Could not install $name. Install it, or put its programs on the PATH (conda-forge needs no root), and try again." >&2
        exit 1
    fi
    echo "Could not install $name; the tests that need it will be skipped." >&2
done
