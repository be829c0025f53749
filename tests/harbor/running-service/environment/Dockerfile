FROM python:3.11-bookworm

COPY lock.py /opt/
COPY --chmod=755 <<'EOF' /usr/local/bin/start
#!/bin/sh
python3 /opt/lock.py >/var/log/lock.log 2>&1 &
exec "$@"
EOF
ENTRYPOINT ["start"]
