# Puts the files of /opt/desktop where programs look for them.
top=/opt/desktop

for needed in /usr/share/novnc/vnc.html /usr/bin/{Xvfb,chromium,dbus-daemon,gio,gtk-launch,pgrep} \
    /usr/bin/{scrot,thunar,websockify,x11vnc,xdotool,xdpyinfo,xrandr,xfdesktop,xfwm4} \
    /usr/bin/xfce4-{panel,session,terminal}; do
    if [ ! -e "$needed" ]; then
        echo "The host has no $needed. Install the packages that docs/reference/desktop.md lists." >&2
        exit 1
    fi
done
if [ ! -e /.cellbridge/bin/desktop ]; then
    echo "This cellbridge was built without its desktop program: run make desktop-program." >&2
    exit 1
fi

chmod +x $top/bin/*
ln -s $top/bin/{gtk-launch,startxfce4,x11vnc,xdg-open,xdotool} /opt/venv/bin
ln -s $top/python/cellbridge_desktop.py /opt/venv/lib/python3*/site-packages
ln -s chromium.desktop $top/share/applications/google-chrome.desktop
# E2B's SDKs take any process named x11vnc for their own stream.
ln -s /usr/bin/x11vnc $top/bin/screen-server

mkdir -p /opt/noVNC/utils /etc/profile.d /etc/chromium/policies/managed
ln -s /usr/share/novnc/{app,core,vendor,vnc.html,vnc_lite.html} /opt/noVNC
ln -s $top/bin/novnc_proxy /opt/noVNC/utils
ln -s $top/etc/profile.sh /etc/profile.d/desktop.sh
ln -s $top/etc/chromium.sh /etc/chromium.d/desktop
ln -s $top/etc/chromium-policies.json /etc/chromium/policies/managed/desktop.json

# D-Bus will not start without one.
echo 63656c6c6272696467656465736b746f >/etc/machine-id
