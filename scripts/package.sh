#!/usr/bin/env bash
# Builds a .deb, an .rpm and a tarball in the directory $1, which defaults to target/packages.
output_directory=$(realpath -m "${1:-$(dirname "$0")/../target/packages}")
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

build_release
need_packages python3 rpm binutils

step "Packaging"
umask 022
work_directory=$(mktemp -d)
trap 'rm -rf "$work_directory"' EXIT

prefix="$work_directory/root/usr"
program="$TDFERRY_BIN_DIR/tdferry"
version=$("$program" --version | cut -d' ' -f2)
min_glibc_version=$(objdump -T "$program" | grep -o 'GLIBC_[0-9.]*' | cut -d_ -f2 | sort -V | tail -n1)
summary="Moves tables between Teradata and Hadoop or Hive"

install -D -s "$program" "$prefix/bin/tdferry"
mkdir -p "$output_directory"
mkdir -p "$prefix"/share/{man/man1,doc/tdferry,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}
"$program" man-pages "$prefix/share/man/man1"
gzip -9n "$prefix"/share/man/man1/*
"$program" completions bash >"$prefix/share/bash-completion/completions/tdferry"
"$program" completions zsh >"$prefix/share/zsh/site-functions/_tdferry"
"$program" completions fish >"$prefix/share/fish/vendor_completions.d/tdferry.fish"
cp -r README.md CHANGELOG.md LICENSE docs config "$prefix/share/doc/tdferry"
PYTHONPATH=integration python3 -m harness.licences >"$prefix/share/doc/tdferry/THIRD-PARTY-LICENSES"

tarball_name="tdferry-$version-linux-$(uname -m)"
tar --create --gzip --file "$output_directory/$tarball_name.tar.gz" --owner 0 --group 0 \
    --directory "$work_directory/root" --transform "s/^usr/$tarball_name/" usr

cat >"$work_directory/tdferry.spec" <<SPEC
Name: tdferry
Version: $version
Release: 1
Summary: $summary
License: Apache-2.0
%description
$summary.
%install
cp -a '$prefix' %{buildroot}/
%files
/usr/bin/tdferry
/usr/share/doc/tdferry
/usr/share/man/man1/*
/usr/share/bash-completion/completions/tdferry
/usr/share/zsh/site-functions/_tdferry
/usr/share/fish/vendor_completions.d/tdferry.fish
SPEC
rpmbuild --quiet -bb --define "_topdir $work_directory/rpm" \
    --define "_binary_payload w6.gzdio" --define "_build_id_links none" "$work_directory/tdferry.spec"
cp "$work_directory"/rpm/RPMS/*/*.rpm "$output_directory"

# Debian's zsh looks for packages' completions under another name.
mv "$prefix/share/zsh/site-functions" "$prefix/share/zsh/vendor-completions"
mkdir "$work_directory/root/DEBIAN"
cat >"$work_directory/root/DEBIAN/control" <<CONTROL
Package: tdferry
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: The tdferry project
Section: database
Priority: optional
Depends: libc6 (>= $min_glibc_version), libgcc-s1, libodbc2 | libodbc1
Suggests: libgssapi-krb5-2
Description: $summary
CONTROL
dpkg-deb --root-owner-group -Zgzip -z6 --build "$work_directory/root" "$output_directory" >/dev/null

ls "$output_directory"
echo "The packages run on glibc $min_glibc_version or later. For an older glibc, build on a system that has that version."
