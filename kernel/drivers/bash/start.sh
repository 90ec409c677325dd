# An interactive shell, because a bad expansion would end any other. What the shell says for itself
# goes nowhere; cells get standard error back from descriptor 5, as signals are enough to stop them.
exec bash --noprofile --rcfile "${0%/*}/main.bash" --noediting -i +m +H 5>&2 2>/dev/null
