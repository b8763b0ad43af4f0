files:
  protected:
  - /tests
version: 1
