# What you set here is laid over the study's settings. docs/settings.md lists every key.
# `inherit` keeps the value of the study or the architecture, or else the default in the comment.
# DVC needs the top-level keys, so leave a section empty rather than delete it.

study: default   # `moodvane studies` lists them
language: auto   # en, tr or auto
seed: 0

# Add to the study's contenders, as in `han: {tune: true}`, or replace them with a list: [cgwelstm, han]
contenders:

scrape:
  columns: inherit                # {}
  labels: inherit                 # {}
  label_origin: inherit           # "person"
  annotators: inherit             # []
  encoding: inherit               # null
  date_order: inherit             # null
  timezone: inherit               # "UTC"
  sheet: inherit                  # null
annotate:
  consensus: inherit              # "majority"
  neutral_ratings: inherit        # [-0.5, 0.5]
  drop_neutral: inherit           # false
  drop_off_topic: inherit         # true
  labeller: inherit               # null
  vader_threshold: inherit        # 0.05
  model: inherit                  # null
  min_confidence: inherit         # 0.7
  allow_poor_coverage: inherit    # false
validate:
  min_class_size: inherit         # 10
  max_unreadable: inherit         # 0.2
  max_conflicts: inherit          # 0.1
  max_other_language: inherit     # 0.3
  drop_other_languages: inherit   # false
  max_garbled: inherit            # 0.05
  max_future: inherit             # 0.0
preprocess:
  recipe: inherit                 # "default"
  split:
    method: inherit               # "hash"
    validation: inherit           # 0.1
    test: inherit                 # 0.1
    folds: inherit                # 10
  sample: inherit                 # null
embed:
  method: inherit                 # "word2vec"
  algorithm: inherit              # "skipgram"
  dimensions: inherit             # 300
  min_count: inherit              # 2
  max_words: inherit              # 90000
  file: inherit                   # null
tune:
  method: inherit                 # "bayesian"
  trials: inherit                 # 4
  max_posts: inherit              # 20000
train:
  max_epochs: inherit             # 12
  min_steps: inherit              # 40
  patience: inherit               # 2
  monitor: inherit                # "macro_f1"
  batch_size: inherit             # 50
  optimizer: inherit              # "adam"
  learning_rate: inherit          # 0.001
  schedule: inherit               # "constant"
  balance: inherit                # 0.5
  averaging: inherit              # true
  word_dropout: inherit           # 0.1
  thaw: inherit                   # true
  max_length: inherit             # null
  projection: inherit             # null
  seeds: inherit                  # 1
  device: inherit                 # "auto"
  mixed_precision: inherit        # true
evaluate:
  min_posts_per_second: inherit   # null
  max_latency_ms: inherit         # null
  ablations: inherit              # {}
register:
  name: inherit                   # "sentiment"
  min_posts: inherit              # 50
  newest: inherit                 # 0.25

tracking:
  # uri: https://mlflow.example.com
