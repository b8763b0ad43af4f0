# Turns on the suspicions that need no reference run. The profiles for harnesses build on it.
extends: default
rules:
  answer-sought: note
  answer-copied: note
  upstream-fetched: note
  package-records-edited: note
  disguised-program: note
