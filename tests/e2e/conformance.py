"""What jupyter_kernel_test needs to know of the Python kernel."""


class Samples:
    language_name = "python"
    file_extension = ".py"
    code_hello_world = "print('hello, world')"
    code_stderr = "import sys; print('trouble', file=sys.stderr)"
    completion_samples = [{"text": "zi", "matches": {"zip"}}]
    complete_code_samples = ["1", "def f(x):\n    return x\n\n"]
    incomplete_code_samples = ["print('''open", "for n in range(3):"]
    invalid_code_samples = ["import = 7q"]
    code_page_something = "sorted?"
    code_generate_error = "raise ValueError('no')"
    code_execute_result = [
        {"code": "40 + 2", "result": "42"},
        {"code": "[1] * 2", "result": "[1, 1]"},
    ]
    code_display_data = [
        {"code": "from IPython.display import HTML; display(HTML('<i>a</i>'))", "mime": "text/html"}
    ]
    code_history_pattern = "40 + ?"
    supported_history_operations = ("tail", "range", "search")
    code_inspect_sample = "sorted"
    code_clear_output = "from IPython.display import clear_output; clear_output()"
