#!/usr/bin/env bash
# Builds static archives, and a .deb for each Linux target, in dist/.
#
#   deploy/release.sh [OS/ARCH...]
#
# It needs Go, tar, gzip, zip and dpkg-deb. The version is the one that Go takes from git.
set -euo pipefail
cd "$(dirname "$0")/.."
(($#)) || set -- {linux,darwin,windows}/{amd64,arm64}

for program in go tar gzip zip dpkg-deb; do
	command -v $program >/dev/null || { echo "$program is missing; install it, then run this again" >&2; exit 1; }
done
umask 022
export CGO_ENABLED=0
dist=$PWD/dist work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
rm -rf "$dist"

go build -buildvcs=auto -trimpath -tags man -o "$work/maker" ./cmd/weir
version=$("$work/maker" version | sed -E 's/^weir v?([^,]*),.*/\1/; s/^\(devel\)$/0.0.0/')
common=$work/common
mkdir -p "$dist" "$common"/{man,completions,deploy}
"$work/maker" man "$common/man"
for shell in bash:weir zsh:_weir fish:weir.fish powershell:weir.ps1; do
	"$work/maker" completion "${shell%:*}" >"$common/completions/${shell#*:}"
done
cp -R README.md CHANGELOG.md SECURITY.md LICENSE docs examples "$common"
cp deploy/{weir.service,alerts.yml,grafana.json,local-site.sh} "$common/deploy"

# deb BINARY ARCH
deb() {
	local root=$work/deb-$2 usr=$work/deb-$2/usr
	put() { mkdir -p "$1" && cp -R "${@:2}" "$1"; }
	put "$usr/bin" "$1"
	put "$root/lib/systemd/system" deploy/weir.service
	put "$usr/share/man/man1" "$common"/man/*
	put "$usr/share/bash-completion/completions" "$common/completions/weir"
	put "$usr/share/zsh/vendor-completions" "$common/completions/_weir"
	put "$usr/share/fish/vendor_completions.d" "$common/completions/weir.fish"
	put "$usr/share/weir" deploy/{alerts.yml,grafana.json}
	put "$usr/share/doc/weir" README.md CHANGELOG.md SECURITY.md LICENSE docs examples
	put "$root/DEBIAN" deploy/debian/{postinst,prerm}
	cp LICENSE "$usr/share/doc/weir/copyright"
	gzip -9n "$usr"/share/man/man1/*
	cat >"$root/DEBIAN/control" <<-EOF
		Package: weir
		Version: ${version//-/\~}
		Architecture: $2
		Maintainer: ${MAINTAINER:-The weir project <weir@localhost>}
		Installed-Size: $(du -sk "$root" | cut -f1)
		Depends: passwd
		Recommends: ca-certificates
		Section: net
		Priority: optional
		Description: anti-spam publish/subscribe relay
		 An event bus that can be opened to parties that are not fully trusted.
		 Every event is signed by its publisher, and verified at each hop.
	EOF
	dpkg-deb --root-owner-group -Zgzip --build "$root" "$dist/weir_${version}_$2.deb" >/dev/null
}

for target; do
	os=${target%/*} arch=${target#*/}
	name=weir_${version}_${os}_$arch
	echo "building $name" >&2
	cp -R "$common" "$work/$name"
	GOOS=$os GOARCH=$arch go build -buildvcs=auto -trimpath -ldflags='-s -w' -o "$work/$name/" ./cmd/weir
	if [[ $os == windows ]]; then
		(cd "$work" && zip -qr "$dist/$name.zip" "$name")
	else
		tar -C "$work" -czf "$dist/$name.tar.gz" "$name"
	fi
	[[ $os != linux ]] || deb "$work/$name/weir" "$arch"
done
cd "$dist"
if command -v sha256sum >/dev/null; then sha256sum -- *; else shasum -a 256 -- *; fi >"$work/sums"
mv "$work/sums" SHA256SUMS
ls "$dist"
