FROM python:3.11-bookworm AS logs
WORKDIR /logs
RUN python3 <<'EOF' && gzip access.1.log access.2.log
paths = ["/cart", "/search", "/pay", "/"]
for day in range(3):
    with open(f"access.{day}.log", "w") as log:
        for n in range(200):
            failed = n % 4 < 3 and n // 4 < [2, 9, 5][n % 4] + day
            print(paths[n % 4], 503 if failed else 200, file=log)
EOF

FROM debian:12
COPY --from=logs /logs/access.* /var/log/shop/
WORKDIR /app
