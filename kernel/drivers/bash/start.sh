# An interactive shell, because an interrupt or a bad expansion takes that back to its prompt, where
# it would end any other. What the shell says for itself goes nowhere; cells get standard error back
# from descriptor 5, since signals are enough to interrupt them.
exec bash --noprofile --rcfile "${0%/*}/main.bash" --noediting -i +m +H 5>&2 2>/dev/null
