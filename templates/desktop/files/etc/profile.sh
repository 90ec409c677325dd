# E2B's SDKs start the desktop only once, so the first command after a hibernation brings it back.
if [ -e "$HOME/.local/state/desktop/screen" ] && [ ! -e /dev/shm/.cellbridge-desktop-started ]; then
    "$CELLBRIDGE_DESKTOP" start
fi
