# shellcheck shell=bash
# Installs LangGraph's SDKs and a browser, for cli/tests/clients. Sourced after install.sh.

clients_venv=${cache:?}/clients
install_clients() {
  install_venv "$clients_venv" cli/tests/clients/python/requirements.txt
  export PATH=$PATH:$cache/node/bin
  has npm || conda_install "$cache/node" nodejs=22 >&2
  local js=cli/tests/clients/js
  if ! cmp -s $js/package-lock.json $js/node_modules/installed.json; then
    (cd $js && npm ci --silent --no-audit --no-fund >&2)
    cp $js/package-lock.json $js/node_modules/installed.json
  fi
  [ -z "${CHROMIUM:-}" ] && ! has chromium || return 0
  if has apt-get && as_root true 2>/dev/null; then
    apt_install chromium >&2
  else
    echo "The tests need Chromium: put chromium on PATH, or name it or Chrome in CHROMIUM." >&2
    return 1
  fi
}
