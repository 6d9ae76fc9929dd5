#!/bin/sh
# Copies the console's libraries from npm into static/lib, each with its licence.
# To upgrade one, change its version here and in docs/console.md, and run "make console-libraries".
set -eu
lib=$(cd "$(dirname "$0")" && pwd)/static/lib
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# unpack NAME PACKAGE@VERSION starts a library's directory.
unpack() {
	rm -rf package "${lib:?}/$1"
	tar xzf "$(npm pack --silent "$2")"
	mkdir -p "$lib/$1"
	cp package/LICENSE "$lib/$1/LICENSE"
	echo "$2" >"$lib/$1/VERSION"
}

# copy FROM TO drops the pointer to a source map, and makes the one bare import relative:
# the content security policy allows no inline import map.
copy() {
	sed -e '/^\/\/# sourceMappingURL=/d' -e 's|from"preact"|from"./preact.js"|' "package/$1" >"$lib/$2"
}

unpack preact preact@10.29.8
copy dist/preact.module.js preact/preact.js
copy hooks/dist/hooks.module.js preact/hooks.js

unpack htm htm@3.1.1
copy dist/htm.module.js htm/htm.js

unpack uplot uplot@1.6.32
copy dist/uPlot.iife.min.js uplot/uplot.js
echo 'export default uPlot;' >>"$lib/uplot/uplot.js" # only the script build comes minified
copy dist/uPlot.min.css uplot/uplot.css

unpack dagre @dagrejs/dagre@3.1.5
copy dist/dagre.esm.js dagre/dagre.js
