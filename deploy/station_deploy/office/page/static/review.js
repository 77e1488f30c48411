// Review on a station's page.
