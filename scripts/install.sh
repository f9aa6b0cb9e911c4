# shellcheck shell=bash
# Installs what the tests need and the machine lacks. Sourced from the root of the repository.

cache=${CARGO_TARGET_DIR:-target}
[[ $cache = /* ]] || cache=$PWD/$cache

has() { command -v "$1" >/dev/null; }

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi
}

# Debian's names for what is missing. The places are those that the testkit looks in.
missing_packages() {
  has initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || echo postgresql
  has redis-server || echo redis-server
  has rabbitmq-server || [ -x /usr/lib/rabbitmq/bin/rabbitmq-server ] || echo rabbitmq-server
  has python3 || echo python3
  has bwrap || [ "$(uname)" != Linux ] || echo bubblewrap
}

# apt_install PACKAGE...: leaves the servers stopped, now and at boot.
apt_install() (
  policy=/usr/sbin/policy-rc.d
  if [ ! -e $policy ]; then
    trap 'as_root rm -f $policy' EXIT
    printf '#!/bin/sh\nexit 101\n' | as_root tee $policy >/dev/null
    as_root chmod 755 $policy
  fi
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@"
  for package; do
    if has systemctl && [ -e "/lib/systemd/system/$package.service" ]; then
      as_root systemctl --quiet disable "$package" || echo "$package will start at boot" >&2
    fi
  done
)

# conda_install DIRECTORY PACKAGE...
conda_install() {
  local prefix=$1 action=create
  shift
  [ ! -d "$prefix/conda-meta" ] || action=install
  micromamba "$action" --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
}

install_services() {
  export PATH=$cache/services/bin:$PATH
  local missing
  # shellcheck disable=SC2207 # These are single words, and the bash of macOS has no mapfile.
  missing=($(missing_packages))
  [ ${#missing[@]} != 0 ] || return 0
  if has apt-get && as_root true 2>/dev/null; then
    echo "Installing ${missing[*]} with apt" >&2
    apt_install "${missing[@]}" >&2
  elif has micromamba; then
    echo "Installing ${missing[*]} from conda-forge into $cache/services" >&2
    conda_install "$cache/services" "${missing[@]/python3/python}" >&2
  else
    echo "The tests need these, which are not installed: ${missing[*]}" >&2
    echo "Install them (on Debian or Ubuntu: sudo apt-get install ${missing[*]}) and put them on PATH," >&2
    echo "or install micromamba, with which this script needs no root." >&2
    return 1
  fi
}

# install_venv DIRECTORY REQUIREMENTS: again only when they have changed.
install_venv() {
  local venv=$1 wanted=$2 python=python3
  ! cmp -s "$wanted" "$venv/requirements.txt" || return 0
  # Debian's Python cannot make a venv without one more package.
  if ! python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
    has micromamba || { echo "The tests need Python 3.11 with venv, or micromamba." >&2 && return 1; }
    conda_install "$cache/python" python=3.11 >&2
    python=$cache/python/bin/python
  fi
  "$python" -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$wanted" >&2
  cp "$wanted" "$venv/"
}

example_venv=$cache/python-extension
install_example_venv() { install_venv "$example_venv" examples/python-extension/requirements.txt; }

# Debian has no MinIO.
install_minio() {
  has minio && return 0
  if [ ! -x "$cache/minio/bin/minio" ]; then
    has micromamba || { echo "The tests need MinIO: put minio on PATH, or install micromamba." >&2 && return 1; }
    echo "Installing MinIO from conda-forge into $cache/minio" >&2
    conda_install "$cache/minio" minio-server >&2
  fi
  export PATH=$PATH:$cache/minio/bin
}
