"""From a formula and its data to terms that give a design matrix at any rows."""
