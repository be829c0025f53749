FROM python:3.11-bookworm

RUN pip install --break-system-packages --disable-pip-version-check numpy pytest

ENV PYTHONPATH=/app \
    PYTHONDONTWRITEBYTECODE=1
WORKDIR $PYTHONPATH
COPY project/ .
