ARG RELEASE=bookworm
FROM buildpack-deps:${RELEASE}

RUN git config --global user.name Example \
    # Commits need both.
    && git config --global user.email example@example.com

ARG COMMITS=12
COPY history.sh /tmp/
RUN bash /tmp/history.sh "$COMMITS" && rm /tmp/history.sh
WORKDIR /app
