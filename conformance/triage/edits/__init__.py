"""Small changes to a case, for the reducer and the explainer."""
