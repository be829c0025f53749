FROM python:3.11-bookworm

COPY . /app
WORKDIR /app
