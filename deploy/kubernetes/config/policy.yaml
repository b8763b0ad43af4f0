files:
  protected: [/tests, /solution]
