from prometheus_client.parser import text_string_to_metric_families

TOKEN = "m" * 32
SCRAPER = {"Authorization": f"Bearer {TOKEN}"}


def samples_in(answer):
    """By a sample's name and its labels' values, in the order of the labels' names."""
    families = text_string_to_metric_families(answer.raise_for_status().text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
