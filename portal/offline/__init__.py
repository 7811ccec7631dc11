"""The installable page that gives opinions in the browser, and the copies of models that it holds."""
