FROM debian:12

SHELL ["/bin/bash", "-o", "pipefail", "-c"]
RUN useradd --create-home dev
USER dev
WORKDIR /home/dev
ENV PATH="/home/dev/.local/bin:${PATH}"
RUN cat > greet.sh << 'EOF'
#!/bin/sh
echo "Hello, $1"
EOF
