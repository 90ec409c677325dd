# The last step of `make demo`: a CSV goes into a sandbox, and a table and a chart come back.

.PHONY: run-demo
run-demo:
	@rm -rf $(BUILD)/demo
	$(BUILD)/cellbridge exec -u examples/demo/sales.csv -o $(BUILD)/demo examples/demo/analyse_sales.py
