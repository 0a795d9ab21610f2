"""Works on runs: how two differ, their fusion, and the search for the best one."""
