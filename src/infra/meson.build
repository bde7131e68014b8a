sources += files(
  'addon.c',
  'addons.c',
  'apply.c',
  'exchange.c',
  'kind.c',
  'kind_gke.c',
  'kind_iam.c',
  'kinds.c',
  'plan.c',
  'survey.c',
)
