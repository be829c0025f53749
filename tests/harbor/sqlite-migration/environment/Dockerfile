FROM python:3.11-bookworm

WORKDIR /app
RUN <<EOF
#!/usr/bin/env python3
import sqlite3

with sqlite3.connect("shop.db") as db:
    db.execute("create table orders (id integer primary key, price text)")
    db.executemany("insert into orders (price) values (?)", [["$4.50"], ["$19.99"], ["$0.29"]])
EOF
