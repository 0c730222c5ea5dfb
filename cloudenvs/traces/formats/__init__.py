"""One reader for each trace format. `cloudenvs.traces.loading.FORMATS` lists them."""
