#include "builder/recipe.h"

#include "base/json.h"
#include "templates/template.h"
#include "unit.h"

static void a_file_from_any_editor_reads_the_same(void **state)
{
    (void)state;
    const span texts[] = {
        SPAN("env: {A: 1, B: }\nsetup: |\n  one\n  two\nlimits:\n  cpu_count: 2\nstart:\n"),
        SPAN("\xEF\xBB\xBF---\r\nenv:\r\n  A: '1'\r\n  B: \"\"\r\nsetup: |\r\n  one\r\n  two\r\n"
             "limits: {cpu_count: 2}"),
    };
    for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
        AUTO_RECIPE recipe *r = recipe_parse(texts[i], "t.yaml", NULL);
        assert_non_null(r);
        assert_string_equal(json_get_string(recipe_get(r, "env"), "A"), "1");
        assert_string_equal(json_get_string(recipe_get(r, "env"), "B"), "");
        assert_string_equal(recipe_text(r, "setup"), "one\ntwo\n");
        assert_int_equal(json_get_integer(recipe_get(r, "limits"), "cpu_count", 0), 2);
        assert_null(recipe_get(r, "start"));
    }
}

static void each_mistake_has_its_line_and_cause(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"name: a\nName: b", "t.yaml:2: unknown key 'Name'"},
        {"name: a\n\nname: b", "t.yaml:3: name is given twice"},
        {"name: ../up", "t.yaml:1: name: '../up' is not a name"},
        {"#\npackages: numpy", "t.yaml:2: packages: expected a list"},
        {"packages:\n- a\n- --user", "t.yaml:3: packages: '--user' is not a package"},
        {"packages:\n- a: b", "t.yaml:2: packages: expected text"},
        {"preload: [scikit-learn]", "t.yaml:1: preload: 'scikit-learn' is not a module"},
        {"env:\n- A=1", "t.yaml:2: env: expected lines of the form"},
        {"env:\n  A=: 1", "t.yaml:2: env: 'A=' is not a variable"},
        {"env:\n  A: \"\\0\"", "t.yaml:2: env.A: holds a NUL"},
        {"files:\n  a: b", "t.yaml:2: files.a: 'b' is not an absolute path"},
        {"limits:\n  memory_mb: 2GB", "t.yaml:2: limits.memory_mb: expected a whole number"},
        {"limits:\n  memory: 2", "t.yaml:2: unknown key 'limits.memory'"},
        {"kernels:\n  a:\n    native: 1", "t.yaml:3: kernels.a.native: expected true or false"},
        {"extends: a\nrootfs: b", "t.yaml:2: rootfs: cannot go with `extends`"},
        {"format: 2", "t.yaml:1: format: this cellbridge reads only format 1"},
        {"env:\n\tA: 1", "t.yaml:2: found character that cannot start any token"},
        {"#\n#\nstart: caf\xE9 au lait", "t.yaml:3: invalid trailing UTF-8 octet"},
        {"name: &a b\nstart: *a", "t.yaml:2: aliases (*name) are not supported"},
        {"name: a\n---\nname: b", "t.yaml:2: a second document"},
        {"just words", "t.yaml:1: expected lines of the form"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        error err = {0};
        assert_null(recipe_parse(span_of(cases[i][0]), "t.yaml", &err));
        err.message[strlen(cases[i][1])] = '\0';
        assert_string_equal(err.message, cases[i][1]);
    }
}

static void variables_reach_a_kernels_code_only_as_hex(void **state)
{
    (void)state;
    template_kernel kernel = {.set_variable_code = "set('{name_hex}', '{value_hex}')"};
    AUTO_JSON json_t *variables = json_pack("{s:s, s:s}", "A", "')\n", "B", "");
    AUTO_FREE char *code = template_kernel_set_variables(&kernel, variables, NULL);
    assert_string_equal(code, "set('41', '27290a')\nset('42', '')\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_from_any_editor_reads_the_same),
        cmocka_unit_test(each_mistake_has_its_line_and_cause),
        cmocka_unit_test(variables_reach_a_kernels_code_only_as_hex),
    };
    return RUN_TESTS(tests);
}
