# shellcheck shell=bash
# Builds the console, and installs LangGraph's SDKs and a browser for cli/tests/clients. Sourced after install.sh.

# install_packages FOLDER: again only when its lock file has changed.
install_packages() {
  export PATH=$PATH:${cache:?}/node/bin
  has npm || conda_install "$cache/node" nodejs=22 >&2
  ! cmp -s "$1/package-lock.json" "$1/node_modules/installed.json" || return 0
  (cd "$1" && npm ci --silent --no-audit --no-fund >&2)
  cp "$1/package-lock.json" "$1/node_modules/installed.json"
}

# Only when its sources have changed, since Cargo then builds the API again.
build_console() {
  install_packages console
  local built=api/console/dist/index.html
  if [ -e $built ]; then
    [ -n "$(find console proto/longrun \( -name node_modules -o -name gen \) -prune -o -type f -newer $built -print)" ] ||
      return 0
  fi
  npm --prefix console run --silent build >&2
}

clients_venv=$cache/clients
install_clients() {
  install_venv "$clients_venv" cli/tests/clients/python/requirements.txt
  install_packages cli/tests/clients/js
  [ -z "${CHROMIUM:-}" ] && ! has chromium || return 0
  if has apt-get && as_root true 2>/dev/null; then
    apt_install chromium >&2
  else
    echo "The tests need Chromium: put chromium on PATH, or name it or Chrome in CHROMIUM." >&2
    return 1
  fi
}
