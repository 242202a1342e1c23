#!/usr/bin/env bash
# Makes the Linux archive, the Python wheel and their checksums in target/dist. It publishes nothing.
set -euo pipefail
cd "$(dirname "$0")/.."

target=$(rustc --print host-tuple)
dist=$PWD/target/dist
venv=$PWD/target/maturin-venv
rm -rf "$dist"
python3 -m venv "$venv"
"$venv/bin/pip" install --quiet --disable-pip-version-check 'maturin>=1.9,<2'

# With the C library linked in, one executable runs on every distribution, whatever its age.
RUSTFLAGS="-C target-feature=+crt-static" "$venv/bin/maturin" build --profile packaged --strip --target "$target" \
  --compatibility manylinux2014 --out "$dist"
binary=${CARGO_TARGET_DIR:-target}/$target/packaged/kneepoint

name=$("$binary" --version | tr ' ' -)-$(uname -m)-linux
folder=$dist/$name
install -D "$binary" "$folder/bin/kneepoint"
install -D -m 644 -t "$folder/share/doc/kneepoint" README.md LICENSE
cp -R docs "$folder/share/doc/kneepoint/"
"$binary" man "$folder/share/man/man1"
completions() {
  "$binary" completions "$1" | install -D -m 644 /dev/stdin "$folder/share/$2"
}
completions bash bash-completion/completions/kneepoint
completions zsh zsh/site-functions/_kneepoint
completions fish fish/vendor_completions.d/kneepoint.fish

cd "$dist"
tar --create --gzip --owner=0 --group=0 --sort=name --file "$name.tar.gz" "$name"
rm -r "$name"
sha256sum -- *.tar.gz *.whl | tee SHA256SUMS
