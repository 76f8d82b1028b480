"""What all forecasts share: lags, rolling origins, rules, corrections, intervals and tests."""
