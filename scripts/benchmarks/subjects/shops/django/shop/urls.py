import os
import time

import requests
from django.conf import settings
from django.db import transaction
from django.http import HttpRequest, JsonResponse
from django.shortcuts import get_object_or_404
from django.urls import path

from .models import Order, Payment, Product

api = requests.Session()


def price() -> int:
    return round(1000 * api.get(f"{settings.RATES_URL}/rates").json()["eur"])


def render_receipt() -> None:
    end = time.thread_time() + float(os.environ["RECEIPT_MS"]) / 1000
    while time.thread_time() < end:
        sum(range(2000))


def home(request: HttpRequest) -> JsonResponse:
    return JsonResponse({})


def orders(request: HttpRequest) -> JsonResponse:
    latest = Order.objects.order_by("-id")
    if settings.FAULT != "repeated_call":
        latest = latest.select_related("customer")
    return JsonResponse({"orders": [{"id": order.id, "customer": order.customer.name} for order in latest[:20]]})


def order(request: HttpRequest, reference: str) -> JsonResponse:
    found = get_object_or_404(Order, reference=reference)
    if settings.FAULT == "cpu":
        render_receipt()
    return JsonResponse({"id": found.id, "cents": found.cents})


def checkout(request: HttpRequest, product_id: int) -> JsonResponse:
    cents = None if settings.FAULT == "lock" else price()
    with transaction.atomic():
        product = Product.objects.select_for_update().get(id=product_id)
        payment = Payment.objects.create(product=product, cents=cents or price())
        product.stock -= 1
        product.save()
    return JsonResponse({"payment": payment.id})


urlpatterns = [
    path("", home),
    path("orders", orders),
    path("orders/<reference>", order),
    path("checkout/<int:product_id>", checkout),
]
