from django.db import migrations, models


def key() -> tuple[str, models.Field]:
    return "id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")


class Migration(migrations.Migration):
    initial = True

    operations = (
        migrations.CreateModel("Brand", [key(), ("name", models.CharField(max_length=80))]),
        migrations.CreateModel("Customer", [key(), ("name", models.CharField(max_length=80))]),
        migrations.CreateModel(
            "Product",
            [
                key(),
                ("brand", models.ForeignKey("shop.brand", on_delete=models.PROTECT)),
                ("name", models.CharField(max_length=80)),
            ],
        ),
        migrations.CreateModel(
            "Order",
            [
                key(),
                ("customer", models.ForeignKey("shop.customer", on_delete=models.PROTECT)),
                ("cents", models.IntegerField()),
            ],
        ),
    )
