# Chromium for the dashboard's tests; zsh and fish for those of completion.
if ! { command -v chromium && command -v zsh && command -v fish; } >/dev/null; then
    apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium zsh fish
fi
