# The JavaScript clients that the end-to-end tests drive. They run on the Node that the lock file
# brings; the host's only has to run npm.

JS_TESTS := tests/e2e/js

test-setup: $(JS_TESTS)/node_modules/.installed

$(JS_TESTS)/node_modules/.installed: $(JS_TESTS)/package-lock.json
	@scripts/install-packages javascript
	@echo "Installing the JavaScript clients into $(@D)"
	@cd $(JS_TESTS) && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
	@touch $@
