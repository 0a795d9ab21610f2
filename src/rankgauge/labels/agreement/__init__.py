"""How far raters agree, and one truth from several."""
