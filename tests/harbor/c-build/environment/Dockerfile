FROM buildpack-deps:bookworm

WORKDIR /app
COPY Makefile *.c *.h ./
