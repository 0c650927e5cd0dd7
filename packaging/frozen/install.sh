#!/usr/bin/env bash
# Adds this folder's app to the user's menu, and to "Open with" for scans. It needs no administrator.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
data=${XDG_DATA_HOME:-$HOME/.local/share}
install -D -m 644 "$here/mrigui.png" "$data/icons/hicolor/512x512/apps/mrigui.png"
install -D -m 644 "$here/mrigui.xml" "$data/mime/packages/mrigui.xml"
mkdir -p "$data/applications"
{
    grep -v '^Exec=' "$here/mrigui.desktop"
    printf 'Exec="%s" open %%F\n' "$(printf %s "$here/mrigui" | sed -e 's/\\/\\\\\\\\/g' -e 's/["`$]/\\\\&/g' -e 's/%/%%/g')"
} >"$data/applications/mrigui.desktop"
if command -v update-mime-database >/dev/null; then update-mime-database "$data/mime"; fi
if command -v update-desktop-database >/dev/null; then update-desktop-database "$data/applications"; fi
echo "mrigui is in the menu. It runs from $here, so leave that folder where it is."
