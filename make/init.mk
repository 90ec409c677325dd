# The static jansson that init links has a utf8_encode of its own.
SOURCE_FLAGS += -Dutf8_encode=utf8_append
