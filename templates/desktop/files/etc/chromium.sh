# However Chromium is started, it is the desktop's one browser, unless it is asked to be another.
case " $* " in
*" --headless"* | *" --user-data-dir"* | *" --temp-profile"*) ;;
*)
    # Restoring the last session also keeps session cookies.
    CHROMIUM_FLAGS="$CHROMIUM_FLAGS --user-data-dir=$HOME/.config/browser --restore-last-session
        --remote-debugging-port=9222 --start-maximized --no-first-run --hide-crash-restore-bubble
        --password-store=basic --disable-gpu --disable-smooth-scrolling"
    # It calls nobody of its own accord.
    CHROMIUM_FLAGS="$CHROMIUM_FLAGS --disable-background-networking --disable-component-update
        --disable-domain-reliability --disable-breakpad --disable-sync --no-pings
        --disable-features=AutofillServerCommunication,NetworkTimeServiceQuerying,OptimizationHints"
    # These have no switch, so they get a port that Chromium refuses to call.
    CHROMIUM_FLAGS="$CHROMIUM_FLAGS --gaia-url=http://127.0.0.1:1 --gcm-checkin-url=http://127.0.0.1:1
        --component-updater=url-source=http://127.0.0.1:1"
    ;;
esac
