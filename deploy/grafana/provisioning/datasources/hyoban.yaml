# The role comes from `hyoban grant grafana`, run with the same HYOBAN_READER_PASSWORD.
apiVersion: 1
datasources:
  - name: hyoban
    uid: hyoban
    type: grafana-postgresql-datasource
    url: postgres:5432
    user: grafana
    isDefault: true
    jsonData:
      database: hyoban
      sslmode: disable
      postgresVersion: 1500
      maxOpenConns: 4
    secureJsonData:
      password: $HYOBAN_READER_PASSWORD
