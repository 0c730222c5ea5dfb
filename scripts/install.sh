# Sourced by run and test, which set $root first.
venv=$root/.venv

# install_into_venv core|test: create .venv if need be, and install unless this pyproject.toml already was.
install_into_venv() {
    local stamp=$venv/installed-$1.toml target=.
    if cmp -s "$root/pyproject.toml" "$stamp"; then
        return
    fi
    if [ "$1" = test ]; then
        target='.[test]'
    fi
    echo "Installing cloudenvs into $venv ..." >&2
    if [ ! -x "$venv/bin/pip" ]; then
        "${PYTHON:-python3}" -m venv "$venv"
    fi
    (cd "$root" && "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
        -c constraints.txt --editable "$target") >&2
    if [ "$1" = test ]; then
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps moviepy >&2
    fi
    cp "$root/pyproject.toml" "$stamp"
    cp "$root/pyproject.toml" "$venv/installed-core.toml"  # every install includes the core
}
