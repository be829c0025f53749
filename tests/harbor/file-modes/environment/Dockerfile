FROM debian:12

WORKDIR /srv/site
COPY --chmod=644 <<deploy <<rollback bin/
#!/bin/sh
echo deployed
deploy
#!/bin/sh
echo rolled back
rollback
COPY --chmod=666 <<EOF private/token
not a real token
EOF
RUN mkdir -p uploads releases/1 releases/2 && ln -s releases/1 current
