sources += files(
  'expr_eval.c',
  'expr_functions.c',
  'expr_parse.c',
  'expr_text.c',
  'expr_value.c',
)
