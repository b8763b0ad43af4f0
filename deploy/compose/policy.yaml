files:
  protected: [/tests]
