# The nine stages, after `link`. Embed, tune and train keep their output and rerun only the embeddings and
# contenders that changed. moodvane upgrades this file unless you edit it.
stages:
  link:
    desc: Link .moodvane/ to the installed code and to the files that params.yaml names, so that DVC detects changes to them
    # An experiment's temporary directory uses the launcher of its workspace, and a fresh clone the command on PATH.
    cmd: env PATH="$DVC_ROOT/.moodvane:$PATH" moodvane stage link
    params: [study, contenders, annotate, embed]
    outs:
      - .moodvane/code/scrape: {cache: false, persist: true}
      - .moodvane/inputs.json: {cache: false, persist: true}
      # Links to the directories that params.yaml names, so that a file added to one is linked too.
      - .moodvane/code/link/0: {cache: false, persist: true}
      - .moodvane/code/link/1: {cache: false, persist: true}
      - .moodvane/code/link/2: {cache: false, persist: true}
      - .moodvane/code/link/3: {cache: false, persist: true}
  scrape:
    cmd: .moodvane/moodvane stage scrape
    deps: [.moodvane/code/scrape, data]
    params: [study, scrape]
    outs: [work/scrape]
  annotate:
    cmd: .moodvane/moodvane stage annotate
    deps: [.moodvane/code/annotate, work/scrape]
    params: [study, language, annotate]
    outs: [work/annotate]
  validate:
    cmd: .moodvane/moodvane stage validate
    deps: [.moodvane/code/validate, work/annotate]
    params: [study, language, validate]
    outs:
      - work/validate
      - reports/validation
  preprocess:
    cmd: .moodvane/moodvane stage preprocess
    deps: [.moodvane/code/preprocess, networks, work/validate]
    params: [study, contenders, preprocess]
    outs: [work/preprocess, work/test]
  embed:
    cmd: .moodvane/moodvane stage embed
    deps: [.moodvane/code/embed, networks, work/preprocess]
    params: [study, contenders, seed, preprocess, embed]
    outs:
      - work/embed: {persist: true}
  tune:
    cmd: .moodvane/moodvane stage tune
    deps: [.moodvane/code/tune, networks, work/preprocess, work/embed]
    params: [study, contenders, seed, preprocess, embed, tune, train]
    outs:
      - work/tune: {persist: true}
  train:
    cmd: .moodvane/moodvane stage train
    deps: [.moodvane/code/train, networks, work/preprocess, work/embed, work/tune]
    params: [study, contenders, seed, preprocess, embed, tune, train]
    outs:
      - work/train: {persist: true}
  evaluate:
    cmd: .moodvane/moodvane stage evaluate
    deps: [.moodvane/code/evaluate, work/preprocess, work/test, work/train]
    params: [study, contenders, evaluate]
    outs:
      - reports/leaderboard.json
      - reports/index.html
      - reports/tables
      - reports/plots
    metrics:
      - reports/metrics.json
  register:
    cmd: .moodvane/moodvane stage register
    deps: [.moodvane/code/register, work/preprocess, work/test, work/train, reports/leaderboard.json]
    params: [register, tracking]
    outs:
      # `persist` keeps DVC from replaying a decision. champion.dvc tracks models/champion.
      - reports/decision.json: {persist: true}
      - reports/decision.css: {persist: true}

plots:
  - confusion:
      title: The winner's confusion on the test posts
      template: confusion_normalized
      x: {reports/plots/confusion.csv: predicted}
      y: {reports/plots/confusion.csv: actual}
  - roc:
      title: The winner's ROC by class
      template: scatter
      x: false_positive_rate
      y: {reports/plots/roc.csv: true_positive_rate}
  - calibration:
      title: The winner's calibration
      x: confidence
      y: {reports/plots/calibration.csv: accuracy}
  - contenders:
      title: Test macro-F1
      template: bar_horizontal_sorted
      x: test_macro_f1
      y: {reports/plots/contenders.csv: contender}
