# What you set here is laid over the study's settings. docs/settings.md lists every key.
# `inherit` keeps the value of the study or the architecture, or else the default in the comment.
# DVC needs the top-level keys, so leave a section empty rather than delete it.

study: default   # `moodvane studies` lists them
language: auto   # en, tr or auto
seed: 0

# Add to the study's contenders, as in `han: {tune: true}`, or replace them with a list: [cgwelstm, han]
contenders:

scrape:
annotate:
validate:
preprocess:
embed:
tune:
train:
evaluate:
register:

tracking:
  # uri: https://mlflow.example.com
