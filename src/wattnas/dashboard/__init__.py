"""The web page, made of the charts of `figures`.

The page is a function of its URL's query. A control only changes the query (`assets/view.js`),
and the server answers with the parts of the page that then differ (`updates.py`).
"""
