FROM buildpack-deps:bookworm

RUN git config --global user.name Example \
    # Commits need both.
    && git config --global user.email example@example.com

WORKDIR /repo
RUN <<EOF
set -e
git init -q -b main
commit() { echo "$2" > "$1"; git add "$1"; git commit -q -m "$3"; }
commit README 'A client' 'Start the client'
commit retry.conf 'attempts = 7' 'Add the retry policy'
git reset -q --hard HEAD~
commit timeout.conf 'seconds = 30' 'Add a timeout'
EOF
