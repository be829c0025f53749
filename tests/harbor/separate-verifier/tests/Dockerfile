FROM python:3.11-bookworm

RUN pip install --break-system-packages --disable-pip-version-check pytest

WORKDIR /app
COPY . /tests/
