sources += files(
  'expr_eval.c',
  'expr_functions.c',
  'expr_parse.c',
  'expr_text.c',
  'expr_value.c',
  'gotmpl_builtins.c',
  'gotmpl_format.c',
  'gotmpl_parse.c',
  'gotmpl_pipeline.c',
  'gotmpl_run.c',
)
